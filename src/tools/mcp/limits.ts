import { MIB } from '../../util/bytes.ts';

/** The largest message that a server may send, over any transport. Past it the connection ends. */
export const MAX_MESSAGE_BYTES: number = 64 * MIB;
export const MESSAGE_TOO_LARGE: string = `it sent a message of more than ${MAX_MESSAGE_BYTES / MIB} MiB`;
