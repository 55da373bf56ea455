// The limit on the images and PDFs that tools add to one request. Providers refuse much more than this.
import type { ToolResult } from '../tools/tool.ts';
import type { Part } from '../workspace/types.ts';

/** As base64. The largest PDF that a tool gives just fits. */
const MAX_CHARACTERS = 20_000_000;
const MAX_FILES = 100;

export type FilePart = Extract<Part, { type: 'file' }>;

/** The share of a request's limit that one file takes, by its size or by its count. */
export function shareOfLimit({ data }: FilePart): number {
  const characters = data.type === 'data' ? data.data.length : 0;
  return Math.max(characters / MAX_CHARACTERS, 1 / (MAX_FILES + 0.5));
}

/** The files that the calls of one turn give, up to the limit. */
export class TurnAttachments {
  #used = 0;

  take(callID: string, media: NonNullable<ToolResult['media']>): Part[] {
    return media.flatMap(({ mediaType, data }): Part[] => {
      const file: FilePart = { type: 'file', mediaType, data: { type: 'data', data } };
      if (this.#used + shareOfLimit(file) > 1) {
        const text = `The file from call ${callID} is not shown, since this turn has read too many. Read it again in a later turn.`;
        return [{ type: 'text', text }];
      }
      this.#used += shareOfLimit(file);
      return [{ type: 'text', text: `From call ${callID}:` }, file];
    });
  }
}
