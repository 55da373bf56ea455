/** In base64 these come to 5 and 20 MB. Providers refuse larger ones. */
const MAX_IMAGE_BYTES = 3_750_000;
const MAX_PDF_BYTES = 15_000_000;

const MEDIA = [
  { mediaType: 'image/png', start: /^\x89PNG\r\n/, limit: MAX_IMAGE_BYTES },
  { mediaType: 'image/jpeg', start: /^\xff\xd8\xff/, limit: MAX_IMAGE_BYTES },
  { mediaType: 'image/gif', start: /^GIF8[79]a/, limit: MAX_IMAGE_BYTES },
  { mediaType: 'image/webp', start: /^RIFF.{4}WEBP/s, limit: MAX_IMAGE_BYTES },
  { mediaType: 'application/pdf', start: /^%PDF-\d/, limit: MAX_PDF_BYTES },
];

/** What a model can be shown, known by its first bytes, since providers refuse a file that is not what it claims. */
export function detectMedia(bytes: Buffer): { mediaType: string; limit: number } | undefined {
  const first = bytes.toString('latin1', 0, 12);
  return MEDIA.find(({ start }) => start.test(first));
}
