// @ts-check

/** The address of a conversation that has no turn yet. */
export const newAddress = () => `#/chat/web-${Date.now().toString(36)}`;
