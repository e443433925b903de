export function Legend() {
  return (
    <p class="legend hint">
      <span class="given">Your words</span>
      <span>
        The model’s, <span class="tint">from sure to unsure</span>
      </span>
      <span>Select a token to see its alternatives.</span>
    </p>
  );
}
