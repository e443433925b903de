// Firefox and WebKit as a system installs them. Playwright cannot drive those builds, so a page runs the code and
// posts its result to a loopback server.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync } from "node:fs";
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { inCache, inProject } from "./paths.js";
import { serve } from "./server.js";
import { which } from "./shell.js";
import { aptInstall, canUseApt, condaInstall, ensureAdapter } from "./tools.js";

/** Gives the command that opens a URL, with `home` as the browser's own folder. */
export type Launcher = (url: string, home: string) => Promise<string[]>;

/** The last Firefox that knows fewer limits than wgpu asks for by default. */
const OLD_FIREFOX_VERSION = "147.0.4";

/** WebGPU is off on Linux, and refuses a software adapter. The rest keeps Firefox from calling home. */
export const FIREFOX_PREFERENCES = {
  "dom.webgpu.enabled": true,
  "gfx.webgpu.ignore-blocklist": true,
  "app.normandy.enabled": false,
  "app.update.disabledForTesting": true,
  "browser.aboutwelcome.enabled": false,
  "browser.newtabpage.enabled": false,
  "browser.region.network.url": "",
  "browser.safebrowsing.malware.enabled": false,
  "browser.safebrowsing.phishing.enabled": false,
  "browser.startup.homepage_override.mstone": "ignore",
  "datareporting.healthreport.uploadEnabled": false,
  "datareporting.policy.dataSubmissionEnabled": false,
  "dom.push.connection.enabled": false,
  "network.captive-portal-service.enabled": false,
  "network.connectivity-service.enabled": false,
  "network.dns.disabled": true,
  "termsofuse.bypassNotification": true,
};

/** The path of a Firefox. `FIREFOX` names one that is not on the PATH. */
export async function ensureFirefox(): Promise<string> {
  const places = () => [
    process.env.FIREFOX,
    ...["firefox", "firefox-esr"].map(which),
    "/Applications/Firefox.app/Contents/MacOS/firefox",
  ];
  const find = () => places().find((path) => path && existsSync(path));
  if (!find() && canUseApt()) await aptInstall("firefox-esr");
  const path = find();
  if (!path) throw new Error("The tests need Firefox. Install it, or set FIREFOX to its path.");
  return path;
}

export async function ensureOldFirefox(): Promise<string> {
  const folder = inCache("firefox-147");
  const path = join(folder, "bin", "FirefoxApp", "firefox");
  if (!existsSync(path)) await condaInstall(folder, `firefox=${OLD_FIREFOX_VERSION}`);
  return path;
}

/** The path of WebKitGTK's MiniBrowser, which only Linux has. */
export async function ensureWebKit(): Promise<string> {
  const places = () => readdirSync("/usr/lib").map((name) => join("/usr/lib", name, "webkit2gtk-4.1", "MiniBrowser"));
  const find = () => which("xvfb-run") && places().find((path) => existsSync(path));
  if (!find() && canUseApt()) await aptInstall("webkit2gtk-driver", "xvfb", "xauth");
  const path = find();
  if (!path) throw new Error("The tests need WebKit. Install the packages webkit2gtk-driver, xvfb and xauth.");
  return path;
}

export function firefox(ensure = ensureFirefox): Launcher {
  return async (url, home) => {
    const lines = Object.entries(FIREFOX_PREFERENCES).map(
      ([name, value]) => `user_pref("${name}", ${JSON.stringify(value)});\n`,
    );
    await writeFile(join(home, "user.js"), lines.join(""));
    return [await ensure(), "--headless", "--no-remote", "--profile", home, url];
  };
}

export const webKit: Launcher = async (url) => {
  const miniBrowser = await ensureWebKit();
  return ["xvfb-run", "--auto-servernum", miniBrowser, url];
};

/**
 * Calls `body(incipit, argument)` in a page of a new browser, with these folders served beside the package. `body` is
 * sent as source, so it cannot use the variables around it.
 */
export async function runInBrowser<Argument, Result>(
  launcher: Launcher,
  mounts: Record<string, string>,
  body: (incipit: typeof import("../../pkg/src/index.js"), argument: Argument) => Promise<Result>,
  argument: Argument,
): Promise<Result> {
  await ensureAdapter();
  const folder = await mkdtemp(join(tmpdir(), "incipit-browser-"));
  const [home, page] = [join(folder, "home"), join(folder, "page")];
  await Promise.all([mkdir(home), mkdir(page)]);
  const inbox = createServer();
  await once(inbox.listen(0, "127.0.0.1"), "listening");
  await writeFile(join(page, "index.html"), '<!doctype html><script type="module" src="main.js"></script>');
  await writeFile(
    join(page, "main.js"),
    `const outcome = await import("/incipit/index.js")
      .then((incipit) => (${body})(incipit, ${JSON.stringify(argument)}))
      .then((result) => ({ result }), (error) => ({ error: String(error) }));
    const inbox = "http://127.0.0.1:${(inbox.address() as AddressInfo).port}/";
    fetch(inbox, { method: "POST", mode: "no-cors", body: JSON.stringify(outcome) });`,
  );
  const site = await serve({ "/incipit/": inProject("pkg", "dist"), ...mounts, "/": page });

  const [command = "", ...args] = await launcher(`${site.url}/`, home);
  // A group of its own, since the browser's other processes must end with it.
  const browser = spawn(command, args, { env: { ...process.env, HOME: home }, stdio: "ignore", detached: true });
  const exited = once(browser, "exit");
  try {
    const early = exited.then(([code]) => Promise.reject(new Error(`${command} ended early, with code ${code}.`)));
    const [request] = await Promise.race([once(inbox, "request"), early]);
    const { result, error } = (await json(request)) as { result: Result; error?: string };
    if (error) throw new Error(`The page failed: ${error}`);
    return result;
  } finally {
    if (browser.pid && browser.exitCode === null && browser.signalCode === null) process.kill(-browser.pid, "SIGTERM");
    await exited;
    site.close();
    inbox.close().closeAllConnections();
    await rm(folder, { recursive: true, force: true, maxRetries: 10 });
  }
}
