// The browser's side of page.tsx.
import { type ComponentChild, render } from 'preact';

/** Parses one of the values that `renderPage` was given as `data`. */
export function readPageData<Value>(name: string): Value {
  return JSON.parse(document.getElementById(`data-${name}`)!.textContent) as Value;
}

/** Shows the application in place of what the page shows without scripts. */
export function mount(application: ComponentChild): void {
  const root = document.getElementById('root')!;
  root.replaceChildren();
  render(application, root);
}
