// A receiver in the framework that the argument names. It prints its port. Under /parsed, middleware
// has read the body first, and under /kept it has kept the bytes.
import { createServer } from "node:http";
import { Ledger } from "webhook-ledger";
import { open } from "./databases.js";

const ledger = new Ledger((await open(process.env.DRIVER)).db);

const frameworks = {
  async express() {
    const { default: express } = await import("express");
    return express()
      .post("/parsed", express.json(), ledger.nodeHandler("stripe"))
      .post("/kept", express.raw({ type: "*/*" }), ledger.nodeHandler("stripe"))
      .use("/webhooks", ledger.nodeHandler())
      .use(express.json());
  },
  async hono() {
    const { Hono } = await import("hono");
    const { getRequestListener } = await import("@hono/node-server");
    const parse = async (c, next) => {
      await c.req.json();
      await next();
    };
    const app = new Hono()
      .post("/parsed", parse, (c) => ledger.handler("stripe")(c.req.raw))
      .post("/kept", async (c) => {
        const answer = await ledger.receive("stripe", await c.req.arrayBuffer(), c.req.header());
        return c.body(answer.body, answer.status, { "content-type": answer.contentType });
      })
      .all("/webhooks/*", (c) => ledger.handler()(c.req.raw));
    return getRequestListener(app.fetch);
  },
};

const server = createServer(await frameworks[process.argv[2]]());
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
