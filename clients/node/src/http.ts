// The receiver as a Fetch handler, and as one for Express and node:http.
import type { IncomingMessage, ServerResponse } from "node:http";
import { type Answer, bare, type RequestHeaders } from "./receive.js";

export type FetchHandler = (request: Request) => Promise<Response>;
export type NodeHandler = (request: IncomingMessage, response: ServerResponse) => Promise<void>;

type Receive = (source: string, body: unknown, headers: RequestHeaders) => Promise<Answer>;

const NOT_POST = bare(405, "rejected");

function lastSegment(url: string): string {
  const segment = url.split("?")[0]?.split("/").findLast(Boolean) ?? "";
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

const headersOf = (answer: Answer): Record<string, string> => ({
  "content-type": answer.contentType,
  ...(answer === NOT_POST && { allow: "POST" }),
});

export function fetchHandler(receive: Receive, source?: string): FetchHandler {
  return async (request) => {
    let answer = NOT_POST;
    if (request.method === "POST") {
      const body = request.bodyUsed ? undefined : (request.body ?? "");
      answer = await receive(source ?? lastSegment(request.url), body, request.headers);
    }
    // A 204 may not have even an empty body.
    return new Response(answer.body || null, { status: answer.status, headers: headersOf(answer) });
  };
}

/** The stream while it is unread, and otherwise the bytes if the middleware that read it kept them. */
function bodyOf(request: IncomingMessage & { body?: unknown; rawBody?: unknown }): unknown {
  // To destroy the request on meeting the cap would lose the answer too.
  if (!request.readableDidRead) return request.iterator({ destroyOnReturn: false });
  return [request.rawBody, request.body].find((kept) => kept instanceof Uint8Array);
}

export function nodeHandler(receive: Receive, source?: string): NodeHandler {
  return async (request, response) => {
    let answer = NOT_POST;
    if (request.method === "POST") {
      const name = source ?? lastSegment(request.url ?? "");
      answer = await receive(name, bodyOf(request), request.headers);
    }
    // What is left of the body is thrown away, so that the sender gets as far as reading the answer.
    request.resume();
    if (!response.headersSent)
      response.writeHead(answer.status, headersOf(answer)).end(answer.body);
  };
}
