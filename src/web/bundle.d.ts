/** The text of a stylesheet, or of an entry that is bundled for a browser. See browser-bundle.ts. */
declare module '*?bundle' {
  const text: string;
  export default text;
}
