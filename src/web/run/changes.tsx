import type { VNode } from 'preact';
import { useContext, useMemo, useState } from 'preact/hooks';
import type { Change } from '../../protocol/events.ts';
import type { TraceSpan } from '../../trace/tree.ts';
import { formatCount, oneLine, plural } from '../../util/text.ts';
import { type ChangedFile, findEditedFiles, matchChanges, parsePatchFiles } from './changed-files.ts';
import { Diff } from './diff.tsx';
import { ShowMore } from './show-more.tsx';
import { Icon } from './span-parts.tsx';
import { ViewContext } from './view-context.ts';

const OPEN_FILES = 2;
const FIRST_FILES = 12;
const MORE_FILES = 500;
const MAX_PATH = 300;

function LineCounts({ added, removed }: Pick<Change, 'added' | 'removed'>): VNode {
  if (added === null || removed === null) return <span class="counts muted">binary</span>;
  return (
    <span class="counts">
      <span class="ok">+{formatCount(added)}</span> <span class="failed">−{formatCount(removed)}</span>
    </span>
  );
}

function FileDiff({ file }: { file: ChangedFile }): VNode {
  return useMemo(() => {
    const hunks = file.readHunks?.() ?? [];
    return hunks.length > 0 ? <Diff hunks={hunks} /> : <p class="remark">There is no diff of this file's text.</p>;
  }, [file]);
}

function File({ file, startsOpen }: { file: ChangedFile; startsOpen: boolean }): VNode {
  const [isOpen, setOpen] = useState(startsOpen);
  // Without scripts, nothing could draw the diff later.
  const isStatic = !useContext(ViewContext).links;
  const { path, change } = file;
  return (
    <details class="item" open={isOpen} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <Icon name="chevron" />
        <code>{oneLine(path, MAX_PATH)}</code>
        {change && change.status !== 'modified' && <span class="badge">{change.status}</span>}
        {change && <LineCounts {...change} />}
      </summary>
      {(isOpen || isStatic) && <FileDiff file={file} />}
    </details>
  );
}

export interface ChangesProps {
  spans: TraceSpan[];
  /** Absent if the run has not ended, or did not record its changes. */
  changes: Change[] | undefined;
  patch: string | undefined;
}

export function Changes({ spans, changes, patch }: ChangesProps): VNode | null {
  const [limit, setLimit] = useState(FIRST_FILES);
  const patched = useMemo(() => (patch === undefined ? undefined : parsePatchFiles(patch)), [patch]);
  const { files, unlisted } = useMemo(() => {
    const diffs = patched ?? findEditedFiles(spans);
    return changes ? matchChanges(changes, diffs) : { files: diffs, unlisted: [] };
  }, [spans, changes, patched]);
  // An edit that the changes lack was undone later, but a patch has no such excuse.
  const strays = patched ? unlisted : [];
  if (!changes && files.length === 0) return null;
  const total = (field: 'added' | 'removed'): number =>
    files.reduce((sum, { change }) => sum + (change?.[field] ?? 0), 0);
  const source = patched
    ? 'The diffs are from the patch.'
    : "The diffs are from the run's edit calls, in order, so they lack what commands changed.";
  return (
    <section class="card panel" aria-label="Changed files">
      <header>
        <h2>
          {files.length === 0
            ? 'No files changed'
            : `${plural(files.length, 'file')} ${changes || patched ? 'changed' : 'edited'}`}
        </h2>
        {changes && files.length > 0 && <LineCounts added={total('added')} removed={total('removed')} />}
      </header>
      {strays.length > 0 && (
        <p class="remark warning">
          The patch may be another run's: it has {plural(strays.length, 'file')} that this run did not change, such as{' '}
          <code>{oneLine(strays[0]!.path, MAX_PATH)}</code>.
        </p>
      )}
      {files.slice(0, limit).map((file, at) => (
        <File key={file.path} file={file} startsOpen={at < OPEN_FILES && file.readHunks !== undefined} />
      ))}
      <ShowMore left={files.length - limit} noun="file" onClick={() => setLimit(limit + MORE_FILES)} />
      {files.length > 0 && (
        <p class="remark">
          {patch !== undefined && !patched && 'The patch could not be read. '}
          {source}
        </p>
      )}
    </section>
  );
}
