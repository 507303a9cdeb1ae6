// The tests that need only the console's URL, the admin token and one live site, and so also run on the stack.
import assert from "node:assert/strict";
import { test } from "node:test";

import {
  baseUrl, callApi, checkScreen, clickAndLoad, findScreenProblems, getButton, getText, openPage, openSignedIn,
  parameters, runAction, submitToken, waitForText,
} from "./browser.mjs";

const { site } = parameters;
const sitePath = `site?name=${site}`;

test("sign-in keeps the link through a refusal and a reload", async () => {
  const page = await openPage();
  assert.equal((await page.goto(sitePath)).status(), 401);
  await submitToken(page, "wrong");
  assert.match(await page.getByRole("alert").innerText(), /wrong, expired or revoked/);
  await checkScreen(page, "sign-in");
  assert.equal((await page.reload()).status(), 401);
  assert.equal((await page.goto(page.url())).status(), 401);
  await submitToken(page);
  assert.equal(page.url(), baseUrl + sitePath);
});

test("sign-in never redirects out of the console", async () => {
  const { request } = await openPage();
  for (const next of ["//127.0.0.1:9/", "http://127.0.0.1:9/", "/\\127.0.0.1:9", "../api/export", "site?a\nb"]) {
    const options = { form: { token: parameters.token }, maxRedirects: 0 };
    const response = await request.post(`sign-in?${new URLSearchParams({ next })}`, options);
    assert.equal(response.headers().location, "./", next);
  }
});

test("the cookie of an ended session neither reads nor acts", async () => {
  const page = await openSignedIn(sitePath);
  const cookies = await page.context().cookies();
  const csrfToken = await page.locator("[name=csrf_token]").first().inputValue();
  await clickAndLoad(getButton(page, "Sign out"));
  await page.context().addCookies(cookies);
  assert.equal((await page.goto("./")).status(), 401);
  assert.equal((await page.request.post("act", { form: { action: "pause", name: site, csrf_token: csrfToken } })).status(), 401);
  assert.equal((await page.goto("act")).status(), 401);
});

test("actions report their result once, and work without the script", async () => {
  const page = await openSignedIn(sitePath, { javaScriptEnabled: false });
  assert.equal(await getButton(page, "Resume").count(), 0);
  const result = await runAction(page, "Pause", { Duration: "1h", Reason: "<b>launch</b> & more" });
  assert.match(result, /^Paused .* until .* UTC/);
  assert.match(await getText(page), /admin token.*<b>launch<\/b> & more/);
  assert.equal((await getButton(page, "Pause").count()) + (await getButton(page, "Redeploy").count()), 0);
  assert.match(await runAction(page, "Resume"), /^Resumed/);
  assert.equal((await page.reload()).status(), 200);
  assert.equal(await page.locator("#result").count(), 0);
});

test("a live update keeps the focus, the scroll position and a half-typed form", async () => {
  const page = await openSignedIn(sitePath, { viewport: { width: 1180, height: 400 } });
  await getButton(page, "Pause").focus();
  await page.keyboard.press("Enter");
  await page.keyboard.type("half-typed");
  await page.evaluate(() => scrollTo(0, 60));
  // The pause also removes the action whose dialog is open.
  await callApi("POST", `sites/${site}/pause`);
  await waitForText(page.locator("#state h2"), "paused");
  await page.keyboard.type(" reason");
  assert.equal(await page.getByRole("dialog").getByLabel("Reason").inputValue(), "half-typed reason");
  assert.equal(await page.evaluate(() => scrollY), 60);
  await page.keyboard.press("Escape");
  assert.equal(await page.getByRole("dialog").count(), 0);
  await callApi("POST", `sites/${site}/resume`);
});

test("the age is shown while live updates fail", async () => {
  const page = await openSignedIn("./");
  await page.getByRole("searchbox").fill("half-typed");
  await page.context().setOffline(true);
  await waitForText(page, "Live updates have stopped");
  assert.match(await page.locator("#live-status").innerText(), /^Updated \d+s ago$/);
  await page.context().setOffline(false);
  await waitForText(page.locator("#live-status"), "Live");
  assert.equal(await page.locator("input:focus").inputValue(), "half-typed");
});

test("a bad query gets a readable page", async () => {
  const page = await openSignedIn("./");
  /** @type {[string, number, RegExp][]} */
  const cases = [
    ["site", 400, /names no site/],
    ["site?name=missing", 404, /missing/],
    [`${sitePath}&pr=x`, 400, /pr must be the number of a pull request/],
    [`deploy?name=${site}&id=1-1-none`, 404, /Not found/],
    ["./?after=x", 400, /cursor/],
    ["./?state=<b>", 400, /state must be one of live, .*"<b>"/],
  ];
  for (const [path, status, expected] of cases) {
    assert.equal((await page.goto(path)).status(), status, path);
    assert.match(await getText(page), expected);
  }
  await checkScreen(page, "error");
});

test("each screen is accessible, and fits the viewport", async () => {
  const page = await openSignedIn("./");
  const urlsByScreen = new Map([["", baseUrl], ["site", baseUrl + sitePath]]);
  const problems = [];
  // The loop also visits the entries that it adds: the first link to each screen.
  for (const [screen, url] of urlsByScreen) {
    assert.equal((await page.goto(url)).status(), 200, url);
    for (const link of await page.evaluate(() => Array.from(document.links, (anchor) => anchor.href))) {
      assert.match(link, /^https?:/);
      const linkedScreen = link.slice(baseUrl.length).split(/[?#]/)[0];
      if (link.startsWith(baseUrl) && !urlsByScreen.has(linkedScreen)) urlsByScreen.set(linkedScreen, link);
    }
    if (page.url() === url) problems.push(...(await findScreenProblems(page, screen || "overview")));
  }
  assert.deepEqual(problems, []);
  for (const screen of ["deploys", "deploy", "timeline", "plan", "dead-letters", "windows", "events", "tokens"]) {
    assert.ok(urlsByScreen.has(screen), `no link leads to ${screen}`);
  }
});
