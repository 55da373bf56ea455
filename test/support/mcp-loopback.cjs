// Preloaded into server-everything, which would listen on every interface. It also prints the port that it got.
const { Server } = require('node:http');
const { Server: Base } = require('node:net');

Server.prototype.listen = function (port) {
  return Base.prototype.listen.call(this, Number(port), '127.0.0.1', () =>
    console.error(`port ${this.address().port}`),
  );
};
