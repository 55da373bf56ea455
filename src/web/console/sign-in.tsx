import type { VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { readFields, useTitle } from './controls.tsx';

export function SignIn({ wasRefused, onToken }: { wasRefused: boolean; onToken: (token: string) => void }): VNode {
  const [problem, setProblem] = useState(wasRefused ? 'That token was refused.' : '');
  useTitle('Sign in');
  const field = useRef<HTMLInputElement>(null);
  // The autofocus attribute acts a frame later, and not at all when the form comes back.
  useLayoutEffect(() => field.current!.focus(), []);
  const submit = (event: SubmitEvent): void => {
    const { token = '' } = readFields(event);
    // A header cannot hold other characters, and the browser's refusal would look like a server that is down.
    if (/^[ -~]+$/.test(token)) onToken(token);
    else setProblem('That is not a token. It has only ASCII letters, digits and signs.');
  };
  return (
    <main class="card sign-in">
      <form class="fields" onSubmit={submit}>
        <h1>truerun</h1>
        <label>
          Token
          <input ref={field} name="token" type="password" autocomplete="off" required />
        </label>
        <p class="problem" role="alert">
          {problem}
        </p>
        <button class="primary">Sign in</button>
        <p class="muted">
          Use your tenant's token, or the operator's <code>TRUERUN_TOKEN</code>. It is kept until you close the
          console's tabs.
        </p>
      </form>
    </main>
  );
}
