// @ts-check
// The host words some next steps as commands. Where the console has a place for one, it names that.

import { me } from "./me.js";

/** A user has no shell, and other pages. @type {[RegExp, string][]} */
const OF_USERS = [
  [/run `hansa resume`|press Resume under Overview/g, "the owner can resume it"],
  [/run `hansa secret set [^`]*`/g, "store it under Settings"],
];

/** @type {[RegExp, string][]} */
const PLACES = [
  ...(me.as_owner ? [] : OF_USERS),
  [/(run )?`hansa config set ([^\s`]+)[^`]*`/g, "setting `$2` under Config"],
  [/run `hansa resume`/g, "press Resume under Overview"],
  [/`hansa share model`/g, "Share under Models"],
  [/`hansa (models|credits)`/g, "the page of $1"],
  [/`hansa spotcheck[^`]*`/g, "the page of spot checks"],
  [/run `hansa config edit`/g, "use the editor under Config"],
  [/check apiBaseUrl\b/g, "check the address, which for most servers ends in /v1,"],
  [/File exists \(os error 17\)/, "there is a file of that name; delete it first"],
  [/ \(os error \d+\)/g, ""],
  [/--max-daily\b/g, "limit for a day"],
  // A place in a request's JSON, which the reader never saw.
  [/ at line 1 column \d+$/, ""],
];

/** @param {string} text */
export const inPageWords = (text) => PLACES.reduce((said, [command, place]) => said.replace(command, place), text);
