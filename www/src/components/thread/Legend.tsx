export function Legend() {
  return (
    <p class="legend hint">
      <span class="given">Your words</span>
      <span>
        The model’s, <span class="tint">from sure to unsure</span>
      </span>
      <span>Click a word to swap it</span>
    </p>
  );
}
