// The console's types, from the host's OpenAPI document. A route that is no literal goes unchecked.

import type { components, paths } from "./openapi";

type Json<Holder> = Holder extends { content: { "application/json": infer Body } } ? Body : never;
type Operation<Route extends string, Method> = `/api/${Route}` extends keyof paths
  ? Method extends keyof paths[`/api/${Route}`]
    ? NonNullable<paths[`/api/${Route}`][Method]>
    : never
  : never;

declare global {
  type Api = components["schemas"];
  type Reply<Route extends string, Method> = string extends Route
    ? any
    : Operation<Route, Method> extends { responses: { 200: infer Response } }
      ? Json<Response>
      : never;
  type Sent<Route extends string, Method> = string extends Route
    ? unknown
    : Operation<Route, Method> extends { requestBody: infer Body }
      ? Json<Body>
      : undefined;
  type Query<Route extends string, Method> = string extends Route
    ? object
    : Operation<Route, Method> extends { parameters: { query?: infer Given } }
      ? Given
      : never;
  /** What `h` takes as children. */
  type Content = Node | string | number | boolean | null | undefined | Content[];
  /** The cells of `table`, by their titles. */
  type Columns<Item> = Record<string, (item: Item) => Content>;
}
