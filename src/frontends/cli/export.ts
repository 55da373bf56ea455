import { stat } from 'node:fs/promises';
import { ExportPipeline } from '../../otel/pipeline.ts';
import { readExportRoutes } from '../../otel/settings.ts';
import { Failure } from '../../protocol/failure.ts';
import { fileChunks, type StreamSource } from '../../trace/read.ts';
import { sealInvocation } from '../../trace/seal.ts';
import { Verifier, verify } from '../../trace/verify.ts';
import type { Env } from '../../util/env.ts';
import { plural } from '../../util/text.ts';
import { createWarningPrinter, keepConsoleOffStdout, toMaskedLine } from './diagnostics.ts';

const LOST = new Failure('lost', 'The stream stops short, so its process must have died.');

/** Sends traces only: metrics that were sent twice would be counted twice. A run that failed is exported with success. */
export async function exportCommand(source: StreamSource, env: Env): Promise<{ text: string; exitCode: number }> {
  const pipeline = createPipeline(env);
  // What is sent cannot be taken back, so a source that can be read twice is checked first.
  if (typeof source === 'string' && (await stat(source).catch(() => undefined))?.isFile()) {
    const { state, message, exitCode } = await verify(source);
    if (state === 'damaged') return { text: `${message} Nothing was sent.\n`, exitCode };
  }

  const verifier = new Verifier();
  const chunks = paced(typeof source === 'string' ? fileChunks(source) : source, pipeline);
  const report = await verify(chunks, (event) => verifier.sound && pipeline.add(event), verifier);
  const unfinished = report.state === 'short' && !pipeline.failures.any ? verifier.unfinished() : [];
  for (const event of unfinished.flatMap((invocation) => sealInvocation(invocation, LOST))) pipeline.add(event);
  if (!pipeline.failures.any) await pipeline.flush();

  const loss = pipeline.failures.takeReport();
  if (loss) throw new Failure('output_failed', toMaskedLine(loss, env));
  const sent = `Sent ${plural(pipeline.spans, 'span')}`;
  if (report.state === 'damaged' || report.events === 0) {
    return { text: `${report.message} ${sent}.\n`, exitCode: report.exitCode };
  }
  if (pipeline.spans === 0) {
    const fix = 'Set OTEL_TRACES_SAMPLER=always_on.';
    throw new Failure(
      'output_failed',
      `Nothing was sent, since the sampler or the run's TRACEPARENT left it out. ${fix}`,
    );
  }
  const sealed = unfinished.length > 0 ? ' The stream stops short, so its open spans were ended as lost.' : '';
  return { text: `${sent} of ${plural(report.invocations, 'run')}.${sealed}\n`, exitCode: 0 };
}

function createPipeline(env: Env): ExportPipeline {
  const warn = createWarningPrinter(env);
  const routes = readExportRoutes(env, warn).filter(({ signal }) => signal === 'traces');
  if (routes.length === 0) {
    const fix = 'Set OTEL_EXPORTER_OTLP_ENDPOINT, and check OTEL_TRACES_EXPORTER and OTEL_SDK_DISABLED.';
    throw new Failure('invalid_input', `There is no collector to send traces to. ${fix}`);
  }
  keepConsoleOffStdout();
  return new ExportPipeline({ env, routes, warn }, {});
}

/** Reads no faster than the collector accepts spans, and stops once it has failed. */
async function* paced<Chunk>(chunks: AsyncIterable<Chunk>, pipeline: ExportPipeline): AsyncGenerator<Chunk> {
  for await (const chunk of chunks) {
    await pipeline.waitForCapacity();
    if (pipeline.failures.any) return;
    yield chunk;
  }
}
