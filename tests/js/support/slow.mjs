/** Whether the tests that take minutes were asked for, with `npm test -- --slow`. */
export const wantsSlow = Boolean(process.env.INCIPIT_SLOW);

/** The `skip` option of such a test. */
export const unlessSlow = !wantsSlow && "it takes minutes: run `npm test -- --slow`";
