// Converts a SmolLM2 checkpoint to GGUF. llama.cpp's own converter needs PyTorch, which is far larger than the model.
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';

export const modelFiles = ['config.json', 'tokenizer.json', 'tokenizer_config.json', 'model.safetensors'];

const alignment = 32;
const tensorType = { f32: 0, bf16: 30 };
const tokenType = { normal: 1, control: 3 };

const tensorNames: Record<string, string> = {
  embed_tokens: 'token_embd',
  norm: 'output_norm',
  input_layernorm: 'attn_norm',
  post_attention_layernorm: 'ffn_norm',
  q_proj: 'attn_q',
  k_proj: 'attn_k',
  v_proj: 'attn_v',
  o_proj: 'attn_output',
  gate_proj: 'ffn_gate',
  up_proj: 'ffn_up',
  down_proj: 'ffn_down',
};

const u32 = (n: number) => Buffer.from(Uint32Array.of(n).buffer);
const u64 = (n: number) => Buffer.from(BigUint64Array.of(BigInt(n)).buffer);
const string = (text: string) => Buffer.concat([u64(Buffer.byteLength(text)), Buffer.from(text)]);
const padded = (bytes: Buffer) => Buffer.concat([bytes], Math.ceil(bytes.length / alignment) * alignment);

// A metadata value is a type tag and its bytes.
const value = {
  uint: (n: number) => [u32(4), u32(n)],
  float: (n: number) => [u32(6), Buffer.from(Float32Array.of(n).buffer)],
  bool: (flag: boolean) => [u32(7), Buffer.of(Number(flag))],
  string: (text: string) => [u32(8), string(text)],
  ints: (list: number[]) => [u32(9), u32(5), u64(list.length), Buffer.from(Int32Array.from(list).buffer)],
  strings: (list: string[]) => [u32(9), u32(8), u64(list.length), Buffer.concat(list.map(string))],
};

/** A bfloat16 is the upper half of a float32. */
function widen(bytes: Buffer): Buffer {
  const wide = Buffer.alloc(bytes.length * 2);
  for (let i = 0; i < bytes.length; i += 2) bytes.copy(wide, i * 2 + 2, i, i + 2);
  return wide;
}

/** Rotary embedding pairs row i of a head with row i + half in the checkpoint, but neighbouring rows in llama.cpp. */
function interleave(bytes: Buffer, rows: number, headSize: number): Buffer {
  const width = bytes.length / rows;
  const reordered = Array.from({ length: rows }, (_, row) => {
    const inHead = row % headSize;
    const from = row - inHead + (inHead >> 1) + (inHead % 2) * (headSize / 2);
    return bytes.subarray(from * width, (from + 1) * width);
  });
  return Buffer.concat(reordered);
}

export async function writeGguf(source: string, target: string): Promise<void> {
  const json = async (file: string) => JSON.parse(await readFile(join(source, file), 'utf8'));
  const config = await json('config.json');
  const tokenizer = await json('tokenizer.json');
  const headSize = config.hidden_size / config.num_attention_heads;
  const tokens: string[] = [];
  for (const [token, id] of Object.entries<number>(tokenizer.model.vocab)) tokens[id] = token;
  const types = tokens.map(() => tokenType.normal);
  for (const { id } of tokenizer.added_tokens) types[id] = tokenType.control;

  const metadata = Object.entries({
    'general.architecture': value.string('llama'),
    'llama.block_count': value.uint(config.num_hidden_layers),
    'llama.context_length': value.uint(config.max_position_embeddings),
    'llama.embedding_length': value.uint(config.hidden_size),
    'llama.feed_forward_length': value.uint(config.intermediate_size),
    'llama.attention.head_count': value.uint(config.num_attention_heads),
    'llama.attention.head_count_kv': value.uint(config.num_key_value_heads),
    'llama.attention.layer_norm_rms_epsilon': value.float(config.rms_norm_eps),
    'llama.rope.freq_base': value.float(config.rope_theta),
    'llama.rope.dimension_count': value.uint(headSize),
    'tokenizer.ggml.model': value.string('gpt2'),
    'tokenizer.ggml.pre': value.string('smollm'),
    'tokenizer.ggml.tokens': value.strings(tokens),
    'tokenizer.ggml.token_type': value.ints(types),
    'tokenizer.ggml.merges': value.strings(tokenizer.model.merges),
    'tokenizer.ggml.bos_token_id': value.uint(config.bos_token_id),
    'tokenizer.ggml.eos_token_id': value.uint(config.eos_token_id),
    'tokenizer.ggml.add_bos_token': value.bool(false),
    'tokenizer.chat_template': value.string((await json('tokenizer_config.json')).chat_template),
  });

  const checkpoint = await readFile(join(source, 'model.safetensors'));
  const dataStart = 8 + Number(checkpoint.readBigUInt64LE());
  const { __metadata__: _, ...tensors } = JSON.parse(checkpoint.toString('utf8', 8, dataStart));
  const index: Buffer[] = [];
  const blobs: Buffer[] = [];
  let offset = 0;
  for (const [key, { dtype, shape, data_offsets }] of Object.entries<any>(tensors)) {
    const name = tensorNames[key.split('.').at(-2) ?? ''];
    if (!name || dtype !== 'BF16') throw new Error(`Cannot convert the ${dtype} tensor ${key}.`);
    const layer = /layers\.(\d+)/.exec(key)?.[1];
    let bytes: Buffer = checkpoint.subarray(dataStart + data_offsets[0], dataStart + data_offsets[1]);
    if (name === 'attn_q' || name === 'attn_k') bytes = interleave(bytes, shape[0], headSize);
    const isNorm = shape.length === 1;
    const blob = padded(isNorm ? widen(bytes) : bytes);
    index.push(string(`${layer ? `blk.${layer}.` : ''}${name}.weight`), u32(shape.length));
    index.push(...shape.toReversed().map(u64), u32(isNorm ? tensorType.f32 : tensorType.bf16), u64(offset));
    blobs.push(blob);
    offset += blob.length;
  }

  const header = [Buffer.from('GGUF'), u32(3), u64(blobs.length), u64(metadata.length)];
  const entries = metadata.flatMap(([key, bytes]) => [string(key), ...bytes]);
  await writeFile(target, [padded(Buffer.concat([...header, ...entries, ...index])), ...blobs]);
}
