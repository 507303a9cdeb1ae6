// A TLS proxy for the emulator. It prints the port that it listens on.
import { readFileSync } from "node:fs";
import net from "node:net";
import { pipeline } from "node:stream";
import tls from "node:tls";

const emulator = { host: "127.0.0.1", port: new URL(process.env.AWS_ENDPOINT_URL).port, noDelay: true };
const options = { key: readFileSync("key.pem"), cert: readFileSync("certificate.pem"), noDelay: true };
const server = tls.createServer(options, (client) => pipeline(client, net.connect(emulator), client, () => {}));
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
