// The tests that need the sites of page.rs. They run after the portable ones, and in this order.
import assert from "node:assert/strict";
import { rmSync, writeFileSync } from "node:fs";
import { test } from "node:test";

import {
  NARROW, callApi, checkScreen, clickAndLoad, getButton, getText, openSignedIn, parameters, runAction, submitToken,
  waitForText,
} from "./browser.mjs";
import "./portable.mjs";

const LONG_NAME = "w".repeat(35);

/** The text of the cells that `selector` matches, on this page and each following one. */
async function collectPages(page, selector) {
  const texts = await page.locator(selector).allInnerTexts();
  const next = page.getByRole("link", { name: "Next page" });
  if ((await next.count()) === 0) return texts;
  await clickAndLoad(next);
  return [...texts, ...(await collectPages(page, selector))];
}

test("the overview pages, searches and filters, and lists each row once", async () => {
  const page = await openSignedIn("./");
  assert.match(await page.locator("tbody tr").first().innerText(), /dead/);
  const total = Number(await page.locator("#filter-all .count").innerText());
  const rows = await collectPages(page, "td[data-column=Site]");
  assert.ok(total > 50);
  assert.deepEqual([rows.length, new Set(rows).size], [total, total]);

  await page.getByRole("searchbox").fill("SITE-4");
  await clickAndLoad(getButton(page, "Search"));
  assert.equal(await page.locator("tbody tr").count(), 10);
  await clickAndLoad(page.getByRole("link", { name: "Clear filters" }));
  await clickAndLoad(page.locator("#filter-dead"));
  assert.deepEqual((await page.locator("a.title").allInnerTexts()).toSorted(), ["broken", LONG_NAME]);
});

test("a phone's first screen has the health and a site", async () => {
  const page = await openSignedIn("./", { viewport: NARROW });
  assert.match(await page.locator("#health").innerText(), /github.*Workers.*Sweeps/s);
  const { y, height } = await page.locator("tbody tr a").first().boundingBox();
  assert.ok(y + height < NARROW.height, `the first site is at ${y}`);
});

test("long names and errors fit, and markup stays text", async () => {
  const page = await openSignedIn("site?name=odd");
  assert.match(await getText(page), /<script>alert\(1\)<\/script>/);
  await checkScreen(page, "site-unreachable");
  await page.goto(`site?name=${LONG_NAME}`);
  await checkScreen(page, "site-dead");
  await clickAndLoad(getButton(page, "Retry"));
  assert.match(await page.locator("#result").innerText(), /retry has started/);
  await page.goto("deploys?name=blog");
  assert.match(await getText(page), /<img src=x onerror=alert\(1\)>/);
});

test("two servers on one host keep separate sessions, and an empty one says so", async () => {
  const page = await openSignedIn("./");
  assert.equal((await page.goto(parameters.emptyServerUrl)).status(), 401);
  await submitToken(page);
  assert.equal(await page.locator("h1").innerText(), "No sites yet");
  await clickAndLoad(getButton(page, "Sign out"));
  assert.equal((await page.goto("./")).status(), 200);
});

test("a pipeline shows what waits, and a commit is approved", async () => {
  const page = await openSignedIn("site?name=shop");
  assert.deepEqual(await page.locator("#pipeline a").allInnerTexts(), ["shop-staging", "shop"]);
  await checkScreen(page, "site-blocked");
  const label = await page.locator("#waiting").getByRole("button").innerText();
  assert.match(await runAction(page, label), /^Approved/);
  await waitForText(page.locator("#live"), "Show shipping costs");
});

test("an earlier deploy is restored from its row, rolled back and pinned", async () => {
  const page = await openSignedIn("site?name=docs");
  assert.match(await page.locator("#previews").innerText(), /docs #12/);
  await getButton(page, "Roll back").click();
  await checkScreen(page, "dialog");
  await page.keyboard.press("Escape");
  const row = page.locator("#deploys tr", { hasText: "Fix the links in the sidebar" });
  assert.match(await runAction(row, "Restore", { Reason: "search is broken" }), /^Pinned docs/);
  await waitForText(page.locator("#live"), "Fix the links in the sidebar");
  assert.match(await page.locator("#deploys tbody tr").first().innerText(), /by admin token\s+search is broken/);
  assert.match(await runAction(page, "Roll back"), /^Rolling docs back/);

  assert.match(await runAction(page, "Pin", { "Commit or tag": "main" }), /is not a commit id/);
  assert.equal((await page.reload()).status(), 200);
  assert.match(await runAction(page, "Pin", { "Commit or tag": parameters.firstCommit }), /^Pinned docs/);
  assert.match(await runAction(page, "Resume"), /^Resumed docs/);
});

test("a running deploy's log is followed, and a deploy is cancelled", async () => {
  const page = await openSignedIn("site?name=handbook");
  assert.equal(await getButton(page, "Cancel deploy").count(), 0);
  const startHeldDeploy = async () => {
    writeFileSync(parameters.holdFile, "");
    await page.goto("site?name=handbook");
    assert.match(await runAction(page, "Redeploy"), /new deploy/);
    await clickAndLoad(page.locator("#deploys tr", { hasText: "in progress" }).locator("a.title"));
    await waitForText(page, "Building <b>the handbook</b>");
  };
  await startHeldDeploy();
  assert.doesNotMatch(await getText(page), /Uploaded|\[32m/);
  rmSync(parameters.holdFile);
  await waitForText(page, "Uploaded 42 files");
  await checkScreen(page, "deploy-log");

  await startHeldDeploy();
  assert.match(await runAction(page, "Cancel deploy"), /^Cancelled/);
  rmSync(parameters.holdFile);
});

test("a timeline is paged past 200 entries", async () => {
  for (let index = 0; index < 101; index++) {
    await callApi("POST", "sites/shop-staging/pause");
    await callApi("POST", "sites/shop-staging/resume");
  }
  const page = await openSignedIn("site?name=shop-staging");
  await clickAndLoad(page.locator("#timeline").getByRole("link", { name: "Show more" }));
  const events = await collectPages(page, "td[data-column=Event]");
  assert.equal(events.filter((event) => event === "paused").length, 101);
  assert.match(await getText(page), /oldest stored entry/);
});

test("commands apply to a whole pattern, and a sweep reports its counts", async () => {
  const page = await openSignedIn("site?name=customers");
  assert.match(await runAction(page, "Pause pattern", { Reason: "migration" }), /^Paused customers/);
  assert.match(await page.locator("#pattern-pause").innerText(), /Paused by admin token: migration/);
  assert.match(await runAction(page, "Resume all"), /succeeded for 51 repos/);
  assert.equal(await page.locator("#pattern-pause").count(), 0);
  await page.goto("./");
  await clickAndLoad(getButton(page, "Sweep now"));
  assert.match(await page.locator("#result").innerText(), /^Swept/);
});

test("the results of dry runs are accessible", async () => {
  const page = await openSignedIn("events");
  await clickAndLoad(page.locator("tbody a").first());
  await clickAndLoad(getButton(page, "Dry run"));
  await checkScreen(page, "event-dry-run");
  await page.goto("configuration");
  await clickAndLoad(getButton(page, "Dry run"));
  await checkScreen(page, "configuration-dry-run");
});

test("a viewer is offered no action, and sees only its scope", async () => {
  const { token } = await callApi("POST", "tokens", { name: "reader", role: "viewer", sites: ["docs"] });
  const page = await openSignedIn("site?name=docs", {}, token);
  assert.equal(await page.locator("main").getByRole("button").count(), 0);
  assert.deepEqual(await page.locator("header nav a").allInnerTexts(), ["Sites", "Dead letters"]);
  await page.goto("./");
  assert.deepEqual((await page.locator("a.title").allInnerTexts()).toSorted(), ["docs", "docs #12"]);
  assert.ok([403, 404].includes((await page.goto("site?name=blog")).status()));
});
