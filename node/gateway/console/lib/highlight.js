// @ts-check
// Colours for the comments, strings, numbers and keywords of common languages.

import { h } from "./dom.js";

const MOST_CHARACTERS = 50_000;

// Each may end with its line or the text, so one that is still being written is found in one pass.
const SLASHES = String.raw`//.*|/\*[^]*?(?:\*/|$)`;
const HASH = String.raw`(?<!\S)#.*`;
const DOUBLE = String.raw`"(?:\\.|[^"\\\n])*"?`;
const QUOTES = String.raw`${DOUBLE}|'(?:\\.|[^'\\\n])*'?`;
/** Where a lone apostrophe starts no string. */
const CHARACTERS = String.raw`${DOUBLE}|'(?:\\.|[^'\\\n])'`;

const KEYWORDS = `and as async await break case catch class const continue def default defer del do done elif else enum
  esac except export extends false False fi finally fn for from func function go if impl implements import in interface is
  lambda let loop match mod mut new nil None not null of or package pass private pub public raise return self static struct
  super switch then this throw trait true True try type use using var void where while with yield`;
const DATA = "true false null";
const SQL = `all and as asc by case create delete desc distinct drop else end exists from group having in index insert into
  is join key left like limit not null on or order primary select set table then union update values when where with`;

/** The names of some languages; and their comments, strings and keywords. */
const FAMILIES = [
  ["c cpp c++ cs csharp go java kotlin rs rust swift", SLASHES, CHARACTERS, KEYWORDS],
  ["js javascript jsx php ts tsx typescript", SLASHES, `${QUOTES}|\`[^\`]*\`?`, KEYWORDS],
  ["py python", HASH, `"""[^]*?(?:"""|$)|${QUOTES}`, KEYWORDS],
  ["bash console dockerfile perl rb ruby sh shell zsh", HASH, QUOTES, KEYWORDS],
  ["ini toml yaml yml", HASH, DOUBLE, DATA],
  ["css json json5 jsonc", `(?<!:)${SLASHES}`, QUOTES, DATA],
  ["html svg xml", "<!--[^]*?(?:-->|$)", DOUBLE, ""],
  ["sql", "--.*", QUOTES, `${SQL} ${SQL.toUpperCase()}`],
];

/** @type {(code: string, language?: string | null) => Content} */
export function highlight(code, language) {
  const family = FAMILIES.find(([names]) => names.split(" ").includes(language?.toLowerCase() ?? ""));
  if (!family || code.length > MOST_CHARACTERS) return code;
  const [, comment, string, words] = family;
  const keywords = new Set(words.split(/\s+/));
  const token = new RegExp(String.raw`(${comment})|(${string})|(\d[\w.]*)|(</?[\w-]+|\w+)`, "g");
  const hasTags = !words;
  const parts = [];
  let end = 0;
  for (const { 0: text, 1: isComment, 2: isString, 3: isNumber, index } of code.matchAll(token)) {
    const isKeyword = hasTags ? text.startsWith("<") : keywords.has(text);
    const kind = isComment ? "comment" : isString ? "string" : isNumber ? "literal" : isKeyword && "keyword";
    if (!kind) continue;
    parts.push(code.slice(end, index), h(`span.${kind}`, text));
    end = index + text.length;
  }
  return [parts, code.slice(end)];
}
