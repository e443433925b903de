import { useEffect, useRef } from "preact/hooks";

/** An error, which brings itself into view. */
export function Alert({ message, id }: { message: string | undefined; id?: string }) {
  const ref = useRef<HTMLParagraphElement>(null);
  useEffect(() => {
    if (message) ref.current?.scrollIntoView({ block: "nearest" });
  }, [message]);
  if (!message) return null;
  return (
    <p ref={ref} id={id} class="alert" role="alert">
      {message}
    </p>
  );
}
