FROM node:24-slim AS build
WORKDIR /app
COPY package.json package-lock.json ./
COPY .ci/install-for-build .ci/
RUN sh .ci/install-for-build
COPY . .
RUN PRECOMPILE=1 npm run build:code

FROM node:24-slim
# bubblewrap is the sandbox, git is for the review command, and tini reaps what tools leave behind.
RUN apt-get update \
  && apt-get install -y --no-install-recommends bubblewrap ca-certificates git tini \
  && rm -rf /var/lib/apt/lists/* \
  && install -d -o node -g node /workspace /data \
  && ln -s /app/dist/truerun.cjs /usr/local/bin/truerun
COPY --from=build /app/package.json /app/
COPY --from=build /app/node_modules/@vscode /app/node_modules/@vscode
COPY --from=build /app/dist /app/dist
USER node
ENV XDG_DATA_HOME=/data
WORKDIR /workspace
EXPOSE 4747
ENTRYPOINT ["tini", "--", "truerun"]
CMD ["serve", "--host", "0.0.0.0"]
