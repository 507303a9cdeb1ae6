// Saves the README's picture, docs/status-page.png, in the directory SCREENSHOTS.
import { test } from "node:test";

import { callApi, openSignedIn, waitForText } from "./browser.mjs";

test("the overview of an ordinary day is saved", async () => {
  // The number of a source's repos is as of the last sweep.
  await callApi("POST", "sweep");
  const page = await openSignedIn("./", { deviceScaleFactor: 1.5 });
  await waitForText(page.locator("tr", { hasText: "docs #12" }), "live");
  await page.screenshot({ path: `${process.env.SCREENSHOTS}/status-page.png`, fullPage: true });
});
