import { hasFileSystem } from "./host.js";
import { ggufEntry, isGguf, isModelFile } from "./names.js";
import { badOption, type ModelInput, type SourceOptions } from "./source.js";

const PUBLIC_HUB = "https://huggingface.co";
const PUBLIC_HUB_ADDRESS = /^(?:https?:\/\/)?(?:www\.)?(?:huggingface|hf)\.co\//i;
const HUB_NAME = /^\w[\w.-]*\/\w[\w.-]*(?<file>\/.+\.gguf)?$/i;
const HUB_VIEWS = ["tree", "blob", "resolve", "raw"];

/** Where on the web a model is. */
export interface Address {
  /** The shortest `model` that leads here, less any query string, which may be a secret. */
  name: string;
  /** Ends in a slash. Its query string is sent with every file. */
  folder: URL;
  gguf: string | undefined;
  hub?: { url: string; repo: string; revision: string };
}

type HubOptions = Pick<SourceOptions, "revision" | "hubUrl">;

/** A model in a form that means the same in a worker, which cannot be sent a `URL` and has another base address. */
export function portableModel(model: ModelInput): Exclude<ModelInput, URL> {
  if (model instanceof URL) return model.href;
  if (typeof model !== "string") return model;
  const text = model.trim();
  if (text === "" || hasFileSystem() || isHubName(text) || PUBLIC_HUB_ADDRESS.test(text)) return text;
  return parseUrl(text, "model", globalThis.document?.baseURI ?? globalThis.location?.href).href;
}

/** Whether this reads as `owner/repo` or `owner/repo/file.gguf`. */
export function isHubName(model: string): boolean {
  const match = HUB_NAME.exec(model);
  return match !== null && !PUBLIC_HUB_ADDRESS.test(model) && isGguf(model) === (match.groups?.file !== undefined);
}

/** The address that a portable model names, or `undefined` if it is a local path. */
export function parseAddress(model: string, options: HubOptions): Address | undefined {
  if (isHubName(model)) return onHub(model.split("/"), options);
  const isPublicHub = PUBLIC_HUB_ADDRESS.test(model);
  if (!isPublicHub && !/^https?:\/\//i.test(model)) return undefined;

  const hub = isPublicHub ? PUBLIC_HUB : hubUrlOf(options);
  const url = parseUrl(model.replace(PUBLIC_HUB_ADDRESS, `${PUBLIC_HUB}/`), "model");
  const page = url.href.startsWith(`${hub}/`) ? fromHubPage(url, hub, options) : undefined;
  if (isPublicHub && !page) {
    throw badOption("model", `${url.origin}${url.pathname} is not a model's page. Give its name, as owner/repo.`);
  }
  return page ?? onWeb(url);
}

/** The Hub's address, with no slash at its end. */
export function hubUrlOf({ hubUrl = PUBLIC_HUB }: HubOptions): string {
  const url = parseUrl(hubUrl, "hubUrl", globalThis.location?.href);
  return url.origin + url.pathname.replace(/\/+$/, "");
}

function fromHubPage(url: URL, hub: string, options: HubOptions): Address | undefined {
  const parts = (url.origin + url.pathname).slice(hub.length).split("/").filter(Boolean).map(decode);
  const [owner, repo, view, revision, ...path] = parts;
  if (!owner || !repo || (view && !HUB_VIEWS.includes(view))) return undefined;
  const shown = url.searchParams.get("show_file_info");
  const inRepo = shown ? shown.split("/") : path;
  // Whichever file of a repository is on show, the model meant is the folder that holds it.
  const isOtherFile = (shown || view !== "tree") && !isGguf(inRepo.at(-1) ?? "") && !url.pathname.endsWith("/");
  const chosen = { ...options, revision: options.revision ?? revision };
  return onHub([owner, repo, ...(isOtherFile ? inRepo.slice(0, -1) : inRepo)], chosen);
}

function onHub([owner, name, ...path]: string[], options: HubOptions): Address {
  const hub = { url: hubUrlOf(options), repo: `${owner}/${name}`, revision: options.revision || "main" };
  const gguf = ggufEntry(path.at(-1) ?? "");
  const subfolder = gguf ? path.slice(0, -1) : path;
  const view = (kind: string) =>
    `${hub.url}/${[owner ?? "", name ?? "", kind, hub.revision, ...subfolder].map(encodeURIComponent).join("/")}`;
  const folder = new URL(`${view("resolve")}/`);
  if (gguf) return { name: [hub.repo, ...subfolder, gguf].join("/"), folder, gguf, hub };
  return { name: subfolder.length > 0 ? view("tree") : hub.repo, folder, gguf, hub };
}

function onWeb(url: URL): Address {
  const last = decode(url.pathname.slice(url.pathname.lastIndexOf("/") + 1));
  const folder = new URL(url);
  folder.hash = "";
  folder.pathname = isModelFile(last) ? url.pathname.replace(/[^/]*$/, "") : url.pathname.replace(/\/*$/, "/");
  const gguf = ggufEntry(last);
  return { name: folder.origin + folder.pathname + encodeURIComponent(gguf ?? ""), folder, gguf };
}

function parseUrl(text: string, param: "model" | "hubUrl", base?: string): URL {
  // The text is not quoted back: it may hold a password.
  const url = URL.canParse(text, base) ? new URL(text, base) : undefined;
  if (!url || !/^https?:$/.test(url.protocol)) {
    const others = param === "model" ? " A page takes local files as File objects." : "";
    throw badOption(param, `${param} is not a valid http: or https: URL.${others}`);
  }
  if (url.username || url.password) {
    throw badOption(param, `${param} holds a user name or password. Use a signed URL, or hubUrl with token.`);
  }
  return url;
}

/** A browser leaves a lone `%` in an address as it is. */
function decode(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}
