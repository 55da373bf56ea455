import type { StreamSource } from '../../trace/read.ts';
import { verify } from '../../trace/verify.ts';

export async function verifyCommand(source: StreamSource): Promise<{ text: string; exitCode: number }> {
  const { message, exitCode } = await verify(source);
  return { text: `${message}\n`, exitCode };
}
