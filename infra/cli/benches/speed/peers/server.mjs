// A typical GitHub webhook server in Node. It verifies each webhook and stores nothing.
import http from "node:http";
import { createNodeMiddleware, Webhooks } from "@octokit/webhooks";

const heads = new Map();
const webhooks = new Webhooks({ secret: process.env.WEBHOOK_SECRET });
webhooks.on("push", (event) => heads.set(event.payload.repository.id, event.payload.after));
http.createServer(createNodeMiddleware(webhooks, { path: "/hooks/github" })).listen(process.env.PORT, "127.0.0.1");
