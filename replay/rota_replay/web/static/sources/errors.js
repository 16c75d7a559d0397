// The ways in which a question gets no answer.

/** The question was wrong, or its answer cannot be had. The message says why. */
export class Refusal extends Error {}

/** The log has no such job or node at that point. */
export class Unknown extends Refusal {}

/** The server does not answer, or no longer answers this page. */
export class ServerLost extends Error {}
