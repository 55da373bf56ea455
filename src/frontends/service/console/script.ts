/** Runs in the browser. Only the server's drawing, which is escaped there, goes in as HTML; all else goes in as text. */
export const script: string = String.raw`
const $ = (id) => document.getElementById(id);
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const chosen = () => location.hash.match(/^#(\w+)$/)?.[1];
const after = new URLSearchParams(location.search).get('after');
let following;

function element(name, properties, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
}

async function api(path, init) {
  const response = await fetch('v1/runs' + path, { ...init, headers: { authorization: 'Bearer ' + sessionStorage.token } });
  if (response.status === 401) leave('That token was refused.');
  if (response.ok) return response;
  throw Object.assign(new Error((await response.json()).detail), { status: response.status });
}

function leave(why) {
  sessionStorage.clear();
  sessionStorage.why = why;
  location.reload();
}

function row({ id, state, title, createdAt, result }) {
  const [look, mark] = !result ? ['open', '○'] : result.exitCode === 0 ? ['ok', '✓'] : ['failed', '✗'];
  const verdict = element('span', { className: look }, mark + ' ' + (result?.terminalReason ?? state));
  const time = element('time', {}, new Date(createdAt).toLocaleString([], { dateStyle: 'short', timeStyle: 'medium' }));
  const link = $(id + '-row') ?? element('a', { id: id + '-row', href: '#' + id });
  link.ariaCurrent = id === chosen();
  if (!link.textContent.includes(verdict.textContent + time.textContent)) {
    link.replaceChildren(element('span', {}, title), element('small', {}, verdict, time));
  }
  return link;
}

async function list() {
  try {
    const { runs, next } = await (await api(after ? '?' + new URLSearchParams({ after }) : '')).json();
    if (!chosen() && runs.length > 0) location.replace('#' + runs[0].id);
    const rows = runs.map(row);
    // Rows that stay where they are keep the focus.
    rows.forEach((link, at) => $('runs').children[at] === link || $('runs').insertBefore(link, $('runs').children[at]));
    while ($('runs').children.length > rows.length) $('runs').lastChild.remove();
    Object.assign($('older'), { hidden: !next, onclick: () => location.assign('?after=' + next) });
    $('none').hidden = runs.length > 0;
    $('trouble').hidden = true;
  } catch (error) {
    Object.assign($('trouble'), { hidden: false, textContent: 'The server does not answer: ' + error.message });
  }
}

function draw(html) {
  const open = [...$('trace').querySelectorAll('details[open]')].map(({ id }) => id);
  const focused = document.activeElement.closest('details')?.id;
  $('trace').innerHTML = html;
  for (const id of open) if ($(id)) $(id).open = true;
  $(focused)?.querySelector('summary').focus({ preventScroll: true });
}

/** Follows the chosen run to its end, through restarts of the server. */
async function follow() {
  following?.abort();
  const { signal } = (following = new AbortController());
  const id = chosen();
  const say = (text) => $('trace').replaceChildren(element('p', { className: 'quiet' }, text));
  for (let drawn = false; id && !signal.aborted; ) {
    try {
      const { title, state } = await (await api('/' + id, { signal })).json();
      $('title').textContent = title;
      $('cancel').hidden = state === 'done';
      if (state === 'done' && drawn) return list();
      if (state === 'queued') say('Waiting in the queue.');
      const reader = (await api('/' + id + '/trace', { signal })).body.pipeThrough(new TextDecoderStream()).getReader();
      for (let rest = '', read; !(read = await reader.read()).done; ) {
        const lines = (rest + read.value).split('\n');
        rest = lines.pop();
        if (lines.length > 0) draw(JSON.parse(lines.at(-1)));
      }
      drawn = true;
    } catch (error) {
      if (error.status === 404) return say(error.message);
      await pause(1000);
    }
  }
}

$('gate').onsubmit = (event) => {
  event.preventDefault();
  if (/[^ -~]/.test($('token').value)) return leave('That is not a token.');
  sessionStorage.token = $('token').value.trim();
  location.reload();
};
$('leave').onclick = () => leave('');
$('cancel').onclick = () => api('/' + chosen() + '/cancel', { method: 'POST' });
$('refused').textContent = sessionStorage.why ?? '';
$(sessionStorage.token ? 'app' : 'gate').hidden = false;
if (sessionStorage.token) {
  onhashchange = () => Promise.all([follow(), list()]);
  follow();
  for (;;) await list().then(() => pause(2000));
} else $('token').focus();
`;
