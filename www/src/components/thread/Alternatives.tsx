import { useLayoutEffect, useRef } from "preact/hooks";
import { showWhitespace } from "../../format.js";
import type { Alternative, Span } from "../../state/schema.js";
import { Bar } from "../common/Bar.js";
import { moveFocus } from "../common/keys.js";

interface Props {
  span: Span;
  anchor: HTMLElement;
  onChoose(alternative: Alternative): void;
  onClose(): void;
}

/** In pixels, from the token and from the window's edges. */
const GAP = 8;

/** The tokens that could have stood in the place of one. */
export function Alternatives({ span, anchor, onChoose, onClose }: Props) {
  const ref = useRef<HTMLDivElement>(null);

  useLayoutEffect(() => {
    if (!ref.current) return;
    ref.current.showPopover();
    placeBeside(ref.current, anchor);
    itemsOf(ref.current)[0]?.focus({ preventScroll: true });
  }, [anchor]);

  function close() {
    anchor.focus({ preventScroll: true });
    onClose();
  }

  return (
    <div
      ref={ref}
      class="alternatives"
      popover="auto"
      role="menu"
      aria-label="Alternatives"
      onToggle={(event) => event.newState === "closed" && onClose()}
      onKeyDown={(event) =>
        event.key === "Escape" || event.key === "Tab" ? close() : moveFocus(event, itemsOf(event.currentTarget))
      }
    >
      <p class="caption" aria-hidden="true">
        Choose, and go on from there
      </p>
      {span.odds?.alternatives.map((alternative) => (
        <button
          key={alternative}
          type="button"
          role="menuitemradio"
          aria-checked={alternative.text === span.text}
          disabled={alternative.kind === "fragment"}
          onClick={() => {
            close();
            onChoose(alternative);
          }}
        >
          <span class="token-text">
            {showWhitespace(alternative.text)}
            {alternative.kind === "end" && <small> ends</small>}
          </span>
          <Bar probability={alternative.probability} />
        </button>
      ))}
    </div>
  );
}

function itemsOf(menu: HTMLElement): HTMLElement[] {
  return [...menu.querySelectorAll<HTMLElement>("button:enabled")];
}

/** Puts a popover under its anchor, or over it where there is no room. */
function placeBeside(popover: HTMLElement, anchor: HTMLElement): void {
  const { left, top, bottom } = anchor.getBoundingClientRect();
  const { offsetWidth: width, offsetHeight: height } = popover;
  const x = Math.min(left - GAP, document.documentElement.clientWidth - width - GAP);
  const y = bottom + GAP + height <= innerHeight ? bottom + GAP : top - GAP - height;
  popover.style.left = `${scrollX + Math.max(x, GAP)}px`;
  popover.style.top = `${scrollY + Math.max(y, GAP)}px`;
}
