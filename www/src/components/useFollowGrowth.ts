import { useEffect, useRef } from "preact/hooks";

/** How far an element's end may be out of sight, in pixels, with the reader still counted as being there. */
const SLACK = 48;

/** Keeps the end of a growing element in view, unless the reader has scrolled away from it. */
export function useFollowGrowth(isOn: boolean) {
  const ref = useRef<HTMLElement>(null);
  useEffect(() => {
    const element = ref.current;
    if (!element || !isOn) return;
    let lastHeight = element.offsetHeight;
    const observer = new ResizeObserver(() => {
      const { top, height, bottom } = element.getBoundingClientRect();
      const wasAtEnd = top + lastHeight <= innerHeight + SLACK;
      if (wasAtEnd && height > lastHeight && bottom > innerHeight) scrollBy(0, bottom - innerHeight);
      lastHeight = height;
    });
    observer.observe(element);
    return () => observer.disconnect();
  }, [isOn]);
  return ref;
}
