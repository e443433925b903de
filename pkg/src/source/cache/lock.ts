/** Does some work while no other tab or worker of the origin does work of that name. Without Web Locks it starts at once. */
export async function withLock<T>(name: string, work: () => Promise<T>, signal?: AbortSignal): Promise<T> {
  const locks = globalThis.navigator?.locks;
  // A sandboxed page has the interface, and may not use it.
  if (!locks || globalThis.origin === "null") return work();
  return locks.request(`incipit-${name}`, { signal }, work);
}
