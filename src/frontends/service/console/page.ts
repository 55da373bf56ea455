// The page at /. It is the same for everyone and holds no data: its script asks for that with the reader's token.
import { createHash } from 'node:crypto';
import { stylesheet } from '../../../trace/page.ts';
import { script } from './script.ts';

const style = `${stylesheet}
[hidden] { display: none !important; }
button, input { padding: 0.35rem 0.75rem; border: 1px solid var(--line); border-radius: 6px; background: var(--card); color: inherit; font: inherit; }
button { cursor: pointer; }
form { display: grid; gap: 0.5rem; max-width: 22rem; margin: 20vh auto; padding: 0 1rem; }
form h1, form p { margin: 0; }
[role='alert'] { color: var(--failed); }
#app { display: grid; grid-template-columns: 19rem minmax(0, 1fr); }
nav { position: sticky; top: 0; height: 100vh; overflow: auto; border-right: 1px solid var(--line); background: var(--card); }
.bar { display: flex; gap: 1rem; align-items: center; justify-content: space-between; }
nav .bar { padding: 0.75rem 1rem; }
nav a { display: block; padding: 0.5rem 1rem; border-top: 1px solid var(--line); color: inherit; text-decoration: none; }
nav a:hover, nav a[aria-current='true'] { background: var(--hover); }
nav a[aria-current='true'] { box-shadow: inset 3px 0 var(--model); }
nav a > *, #title { display: block; overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
nav small { display: flex; justify-content: space-between; }
nav time, .quiet { color: var(--muted); }
nav .ok { color: var(--ok); }
nav .failed { color: var(--failed); }
nav .open { color: var(--open); }
nav > p, #older { margin: 0.75rem 1rem; }
#app main { box-sizing: border-box; width: 100%; margin: 0; }
main .bar { min-height: 2.25rem; margin-bottom: 0.75rem; }
#title { margin: 0; font-size: 1rem; }
@media (max-width: 72rem) {
  #app { display: block; }
  nav { position: static; height: auto; max-height: 35vh; border-bottom: 1px solid var(--line); }
}
`;

const html = `<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>truerun</title><link rel="icon" href="data:,"><style>${style}</style></head>
<body>
<form id="gate" hidden><h1>truerun</h1>
<label for="token">Token</label><input id="token" type="password" autocomplete="off" required>
<button>Show runs</button><p id="refused" role="alert"></p>
<p class="quiet">TRUERUN_TOKEN, or the one that the server printed. It is kept in this tab only.</p></form>
<div id="app" hidden>
<nav aria-label="Runs"><div class="bar"><b>truerun</b><button id="leave">Forget token</button></div>
<p id="trouble" role="alert" hidden></p><p id="none" class="quiet" hidden>No runs yet. POST one to /v1/runs.</p>
<div id="runs"></div><button id="older" hidden>Older</button></nav>
<main><div class="bar"><h2 id="title"></h2><button id="cancel" hidden>Cancel run</button></div><div id="trace"></div></main>
</div>
<script type="module">${script}</script></body></html>
`;

const hashOf = (text: string): string => `'sha256-${createHash('sha256').update(text).digest('base64')}'`;
const policy = [
  "default-src 'none'; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
  `style-src ${hashOf(style)}; script-src ${hashOf(script)}`,
].join('; ');

export function page(): Response {
  return new Response(html, {
    headers: { 'content-type': 'text/html; charset=utf-8', 'content-security-policy': policy },
  });
}
