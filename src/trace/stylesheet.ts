import { MAX_INDENT } from './outline.ts';

const indents = Array.from({ length: MAX_INDENT + 1 }, (_, depth) => `.trace .indent-${depth} { --depth: ${depth}; }`);

/** For the markup of `drawTrace`. It follows the reader's light or dark scheme. */
export const stylesheet: string = `
:root {
  color-scheme: light dark;
  --page: light-dark(#f6f7f9, #0f1217);
  --card: light-dark(#ffffff, #171b22);
  --hover: light-dark(#f0f2f5, #1f252e);
  --line: light-dark(#dfe3e8, #2b323d);
  --text: light-dark(#1b2029, #e3e7ee);
  --muted: light-dark(#59626f, #99a3b2);
  --ok: light-dark(#16753b, #56c97c);
  --failed: light-dark(#bf2230, #ff8087);
  --open: light-dark(#8a5a00, #e9b44c);
  --model: light-dark(#3d6fe0, #6f9bff);
  --tool: light-dark(#12948c, #3fc1b7);
  --frame: light-dark(#98a2b3, #667183);
  --mono: ui-monospace, SFMono-Regular, Menlo, Consolas, 'DejaVu Sans Mono', monospace;
}
body { margin: 0; background: var(--page); color: var(--text); font: 14px/1.5 system-ui, sans-serif; }
main { max-width: 88rem; margin: auto; padding: 1.25rem; }

.trace .ok { --state: var(--ok); }
.trace .failed { --state: var(--failed); }
.trace .open { --state: var(--open); }
.trace header, .trace section { background: var(--card); border: 1px solid var(--line); border-radius: 8px; }
.trace header { margin-bottom: 1rem; padding: 1rem 1.25rem; box-shadow: inset 4px 0 var(--state); }
.trace h1 { margin: 0; color: var(--state); font-size: 1.35rem; }
.trace p { margin: 0.5rem 0 0; overflow-wrap: anywhere; }
.trace .totals { display: flex; flex-wrap: wrap; gap: 0 1.5rem; margin: 0; color: var(--muted); }
.trace .message { max-height: 12rem; overflow: auto; white-space: pre-wrap; }
.trace .job { max-height: 16rem; overflow: auto; font: 12.5px/1.5 var(--mono); white-space: pre-wrap; }
.trace .path { color: var(--muted); font: 12.5px/1.5 var(--mono); }

.trace section { overflow: clip; font-variant-numeric: tabular-nums; }
.trace details { border-top: 1px solid var(--line); }
.trace summary, .trace .heads {
  display: grid;
  grid-template-columns: minmax(12rem, 5fr) minmax(5rem, 5fr) 4rem 9rem minmax(8rem, 5fr);
  gap: 0 1rem;
  align-items: center;
  padding: 0.3rem 1rem;
}
.trace .heads { color: var(--muted); font-size: 12px; font-weight: 600; }
.trace summary { cursor: pointer; }
.trace summary::-webkit-details-marker { display: none; }
.trace summary > span { overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
.trace summary:hover, .trace [open] > summary { background: var(--hover); }
.trace summary:focus-visible { outline: 2px solid var(--model); outline-offset: -2px; }
.trace .name { padding-left: calc(var(--depth) * 1rem); }
.trace .span .name::before { content: '▸' / ''; display: inline-block; width: 1rem; color: var(--muted); }
.trace .span[open] .name::before { content: '▾' / ''; }
.trace .name i { display: inline-block; width: 1.25rem; color: var(--state); font-style: normal; }
${indents.join('\n')}
.trace svg { width: 100%; height: 10px; fill: var(--frame); }
.trace .attempt svg { fill: var(--model); }
.trace .tool svg { fill: var(--tool); }
.trace .failed svg, .trace .open svg { fill: var(--state); }
.trace .open svg { fill-opacity: 0.5; }
.trace .duration { text-align: right; }
.trace .reason { color: var(--state); }
.trace .ok .reason, .trace .note, .trace .gap summary, .trace dt { color: var(--muted); }
.trace .blamed > summary { background: color-mix(in srgb, var(--state) 8%, transparent); }
.trace .blamed .name { font-weight: 600; }
.trace .gap summary { display: block; }

.trace dl { display: grid; grid-template-columns: 7rem minmax(0, 1fr); gap: 0.5rem 1rem; margin: 0; padding: 0.75rem 2rem; }
.trace dt { font-size: 12.5px; }
.trace dd, .trace pre { margin: 0; overflow: auto; font: 12.5px/1.5 var(--mono); }
.trace dd { max-height: 20rem; white-space: pre-wrap; overflow-wrap: anywhere; }
.trace pre { padding: 0.5rem 1rem; }

@media (max-width: 52rem) {
  main { padding: 0.5rem; }
  .trace summary { grid-template-columns: minmax(0, 1fr) 3.5rem 7rem; gap: 0 0.5rem; }
  .trace summary svg { grid-area: 2 / 1 / auto / -1; height: 4px; }
  .trace summary > .name { white-space: normal; overflow-wrap: anywhere; }
  .trace .note { grid-column: 1 / -1; font-size: 12px; }
  .trace .heads { display: none; }
  .trace dl { display: block; padding: 0.5rem 1rem; }
  .trace dd { margin-bottom: 0.5rem; }
}
`;
