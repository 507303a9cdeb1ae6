// Starts Chromium, and defines the steps that the tests share. If SCREENSHOTS names a directory, each checked screen is
// saved there.
import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { createRequire } from "node:module";
import { after, afterEach } from "node:test";

// The pinned packages are installed in the working directory, not beside this file.
const require = createRequire(`${process.cwd()}/`);
const { chromium } = require("playwright-core");
const axeSource = require("axe-core").source;

export const parameters = JSON.parse(process.env.PAGE_TEST_PARAMETERS);
export const baseUrl = parameters.url.replace(/\/?$/, "/");
export const WIDE = { width: 1180, height: 760 };
export const NARROW = { width: 375, height: 667 };
const VARIANTS = [NARROW, WIDE].flatMap((viewport) =>
  ["dark", "light"].map((colorScheme) => ({ viewport, colorScheme })),
);

const executablePath = execSync("command -v chromium").toString().trim();
const browser = await chromium.launch({ executablePath, args: ["--disable-background-networking"] });
const allowedUrls = [baseUrl, parameters.emptyServerUrl].filter(Boolean);
const violations = [];

after(() => browser.close());
afterEach(async () => {
  await Promise.all(browser.contexts().map((context) => context.close()));
  assert.deepEqual(violations.splice(0), []);
});

/** A page with its own cookies. */
export async function openPage(options = {}) {
  const context = await browser.newContext({ viewport: WIDE, baseURL: baseUrl, ...options });
  context.setDefaultTimeout(30_000);
  const page = await context.newPage();
  page.on("dialog", (dialog) => {
    violations.push("injected text ran as a script");
    return dialog.dismiss();
  });
  page.on("pageerror", (error) => violations.push(`script error: ${error.message}`));
  page.on("console", (message) => {
    if (message.text().includes("Content Security Policy")) violations.push(message.text());
  });
  page.on("request", (request) => {
    if (!allowedUrls.some((url) => request.url().startsWith(url))) violations.push(`request to ${request.url()}`);
  });
  return page;
}

export async function clickAndLoad(locator) {
  await Promise.all([locator.page().waitForEvent("load"), locator.click()]);
}

export function getButton(scope, name) {
  return scope.getByRole("button", { name, exact: true });
}

export async function submitToken(page, token = parameters.token) {
  await page.getByLabel("Token").fill(token);
  await clickAndLoad(getButton(page, "Sign in"));
}

export async function openSignedIn(path, options = {}, token = parameters.token) {
  const page = await openPage(options);
  await page.goto(path);
  await submitToken(page, token);
  return page;
}

/** Opens the dialog of the button `name` in `scope`, fills the inputs by label, and returns the reported result. */
export async function runAction(scope, name, inputs = {}) {
  const button = getButton(scope, name).first();
  await button.click();
  const dialog = button.page().getByRole("dialog");
  for (const [label, value] of Object.entries(inputs)) {
    const input = dialog.getByLabel(label);
    await (label === "Duration" ? input.selectOption(value) : input.fill(value));
  }
  await clickAndLoad(getButton(dialog, name));
  return button.page().locator("#result").innerText();
}

export function getText(page) {
  return page.locator("main").innerText();
}

/** Waits for a live update, or the current document, to show `text`. */
export function waitForText(scope, text) {
  return scope.getByText(text).filter({ visible: true }).first().waitFor();
}

export async function callApi(method, path, body) {
  const headers = { authorization: `Bearer ${parameters.token}`, "content-type": "application/json" };
  const response = await fetch(`${baseUrl}api/${path}`, { method, headers, body: JSON.stringify(body) });
  const text = await response.text();
  assert.ok(response.ok, `${method} ${path}: ${response.status} ${text}`);
  return JSON.parse(text);
}

/** Checks the current screen wide and narrow, and light and dark. Returns its problems. */
export async function findScreenProblems(page, name) {
  const problems = [];
  const terminalText = (await getText(page)).match(/.*(`|\bheadsync (?:[a-z]+ --|why|dead|sweep|doctor|pin|resume)).*/);
  if (terminalText) problems.push(`${name}: text for a terminal: ${terminalText[0]}`);
  await page.evaluate(axeSource);
  for (const { viewport, colorScheme } of VARIANTS) {
    const variant = `${name}-${viewport.width}-${colorScheme}`;
    await page.setViewportSize(viewport);
    await page.emulateMedia({ colorScheme });
    const { width, failures } = await page.evaluate(async (isDark) => {
      // Only the colors differ between the schemes.
      const options = { resultTypes: ["violations"], preload: false, ...(isDark && { runOnly: ["color-contrast"] }) };
      const results = await globalThis.axe.run(options);
      const failures = results.violations.map(({ id, nodes }) => `${id}: ${nodes[0].html.slice(0, 200)}`);
      return { width: document.documentElement.scrollWidth, failures };
    }, colorScheme === "dark");
    if (width > viewport.width) failures.push(`the document is ${width} pixels wide`);
    problems.push(...failures.map((failure) => `${variant}: ${failure}`));
    if (process.env.SCREENSHOTS) {
      await page.screenshot({ path: `${process.env.SCREENSHOTS}/${variant}.png`, fullPage: true });
    }
  }
  return problems;
}

export async function checkScreen(page, name) {
  assert.deepEqual(await findScreenProblems(page, name), []);
}
