// The console's page at /. It is the same for everyone and holds no data: its script asks for that with the reader's token.
import script from '../../../web/console/main.tsx?bundle';
import { renderPage } from '../../../web/page.tsx';
import chartStyles from '../../../web/charts.css?bundle';
import styles from '../../../web/console/console.css?bundle';
import runStyles from '../../../web/run/run.css?bundle';

const { pieces, policy } = renderPage({
  title: 'truerun',
  body: <noscript class="page">The console needs JavaScript.</noscript>,
  styles: [runStyles, chartStyles, styles],
  script,
  connect: true,
});
const html = [...pieces].join('');

export function serveConsole(): Response {
  const headers = {
    'content-type': 'text/html; charset=utf-8',
    'content-security-policy': policy,
    'x-content-type-options': 'nosniff',
    // After an upgrade, a cached page would speak to the server as the old version did.
    'cache-control': 'no-cache',
  };
  return new Response(html, { headers });
}
