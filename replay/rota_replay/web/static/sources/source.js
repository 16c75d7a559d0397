// Answers the page's questions: from the report's own data if it has any, and else from the server.
// Both take the routes and parameters that docs/reference/web-api.md lists, and answer alike.

import { openReport } from "rota/sources/report.js";
import { askServer } from "rota/sources/server.js";

export { Refusal, ServerLost, Unknown } from "rota/sources/errors.js";

const packed = document.getElementById("data").textContent;

export const isReport = packed !== "";
export const ask = isReport ? await openReport(packed) : askServer;
