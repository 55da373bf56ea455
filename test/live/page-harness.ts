// Runs in the browser. It lets a test feed a run view as the console does.
import { h, render } from 'preact';
import { RunModel } from '../../src/web/run/model.ts';
import { RunView } from '../../src/web/run/run-view.tsx';

const models = new Map<string, RunModel>();

Object.assign(window, {
  feed(key: string, events: any[]) {
    const isNew = !models.has(key);
    const model = models.get(key) ?? new RunModel();
    models.set(key, model);
    model.add(events);
    const view = h('main', { class: 'page' }, h(RunView, { key, model, live: true }));
    if (isNew) render(view, document.getElementById('root')!);
  },
});
