import type { VNode } from 'preact';
import { useContext } from 'preact/hooks';
import { plural } from '../../util/text.ts';
import { ViewContext } from './view-context.ts';

/** The foot of a list that is shown in part. Without scripts it can only say how much is left. */
export function ShowMore({ left, noun, onClick }: { left: number; noun: string; onClick: () => void }): VNode | null {
  const { links } = useContext(ViewContext);
  if (left <= 0) return null;
  if (!links) return <p class="remark">… and {plural(left, `more ${noun}`)}</p>;
  return (
    <button type="button" class="more" onClick={onClick}>
      Show more ({plural(left, noun)} left)
    </button>
  );
}
