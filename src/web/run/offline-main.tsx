// The script of the page that offline-page.tsx writes.
import { mount, readPageData } from '../mount.ts';
import { RunModel } from './model.ts';
import { RunView } from './run-view.tsx';
import { loadTrace } from './saved-trace.ts';

mount(
  <main class="page">
    <RunView model={new RunModel(loadTrace(readPageData))} patch={readPageData<string | null>('patch') ?? undefined} />
  </main>,
);
