// @ts-check
// Files on their way from the reader's disk, and to it.

import { h } from "./dom.js";

/** For the files of one task together, and for one upload. */
export const MAX_FILE_BYTES = 4 << 20;

/** @type {(file: File) => Promise<string>} */
export const base64 = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).split(",").at(-1) ?? "");
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });

/** @type {(name: string, content: Blob) => void} */
export function download(name, content) {
  const href = URL.createObjectURL(content);
  h("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}
