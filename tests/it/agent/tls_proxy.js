// Starts a TLS server that forwards to the mock model, and an HTTP CONNECT proxy that forwards to
// the TLS server. Prints both ports, then the target of each tunnel. Exits when stdin closes.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import http from "node:http";
import net from "node:net";
import tls from "node:tls";

const modelPort = new URL(process.argv[1]).port;

function forwardConnection(client, port) {
  const server = net.connect(port, "127.0.0.1");
  for (const socket of [client, server]) socket.on("error", () => {});
  client.pipe(server).pipe(client);
}

async function bindPort(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server.address().port;
}

const tlsOptions = { key: readFileSync("key.pem"), cert: readFileSync("cert.pem") };
const tlsPort = await bindPort(tls.createServer(tlsOptions, (client) => forwardConnection(client, modelPort)));
const webProxy = http.createServer().on("connect", (request, client) => {
  console.log(request.url);
  client.write("HTTP/1.1 200 OK\r\n\r\n");
  forwardConnection(client, tlsPort);
});
console.log(`${tlsPort} ${await bindPort(webProxy)}`);
process.stdin.on("end", () => process.exit()).resume();
