// @ts-check
// Who is logged in. It is read once, and the console reloads when it changes.

import { get } from "./api.js";

/** @type {Api["Me"]} */
export const me = await get("me");
