import { once } from 'node:events';
import { connect, createServer, type NetConnectOpts, type Socket } from 'node:net';

/** Each costs two descriptors, and truerun's own process may serve other runs too. */
const MAX_CONNECTIONS = 512;

/** An address to connect to, or a server in this process that takes the connection as it is. */
export type ForwardTarget = NetConnectOpts | ((socket: Socket) => void);

/** Listens at an address, and joins each connection to the target. It returns a function that stops it. */
export async function forward(
  address: { path: string } | { host: string; port: number },
  findTarget: () => ForwardTarget | Promise<ForwardTarget>,
): Promise<() => void> {
  const sockets = new Set<Socket>();
  const join = async (incoming: Socket): Promise<void> => {
    const target = await findTarget();
    if (incoming.destroyed) return;
    if (typeof target === 'function') return target(incoming);
    const outgoing = connect({ ...target, allowHalfOpen: true, noDelay: true });
    outgoing.on('error', () => incoming.destroy());
    incoming.on('error', () => outgoing.destroy());
    track(outgoing).pipe(incoming).pipe(outgoing);
  };
  const track = (socket: Socket): Socket => {
    sockets.add(socket);
    return socket.on('error', () => {}).on('close', () => sockets.delete(socket));
  };
  const server = createServer({ allowHalfOpen: true, noDelay: true }, (incoming) => {
    join(track(incoming)).catch(() => incoming.destroy());
  });
  server.maxConnections = MAX_CONNECTIONS;
  await once(server.listen(address), 'listening');
  // One connection that cannot be accepted, as when descriptors run out, is that client's failure alone.
  server.on('error', () => {});
  return () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
}
