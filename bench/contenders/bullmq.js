// BullMQ for Node as a contender: the same program as __main__.py, with the handler of handler.py.
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { Queue, Worker } from "bullmq";

const QUEUE = "bench";
const CHUNK = 1000;
const connection = { url: process.env.BENCH_URL };

const now = () => Number(process.hrtime.bigint()) / 1e9;
const say = (number) => process.stdout.write(`${number}\n`);
const jobs = (length, data) =>
  Array.from({ length }, () => ({ name: "job", data, opts: { priority: 1 + Math.floor(Math.random() * 10) } }));

async function produce() {
  const queue = new Queue(QUEUE, { connection });
  const actions = {
    add: (args) => actions.add_concurrently({ ...args, tasks: 1 }),

    async add_concurrently({ count, payload, tasks = 100 }) {
      const rest = jobs(count, payload).values();
      const addRest = async () => {
        for (const { name, data, opts } of rest) await queue.add(name, data, opts);
      };
      const started = now();
      await Promise.all(Array.from({ length: tasks }, addRest));
      return count / (now() - started);
    },

    async add_many({ count, payload }) {
      const prepared = jobs(count, payload);
      const started = now();
      for (let first = 0; first < count; first += CHUNK) await queue.addBulk(prepared.slice(first, first + CHUNK));
      return count / (now() - started);
    },

    async send({ delays, gap, payload }) {
      for (const delay of delays) {
        await sleep(gap * 1000);
        await queue.add("job", { ...payload, due: now() + delay }, { priority: 1, delay: Math.round(delay * 1000) });
      }
      return delays.length;
    },
  };
  for await (const line of createInterface({ input: process.stdin })) {
    const [action, args] = JSON.parse(line);
    say(await actions[action](args));
  }
  await queue.close();
}

function work(concurrency) {
  const marks = new Set(process.env.BENCH_MARKS.split(",").filter(Boolean).map(Number));
  let seen = 0;
  const handle = async (job) => {
    if (!marks.size) say(now() - job.data.due);
    else if (marks.has(++seen)) say(now());
  };
  new Worker(QUEUE, handle, { connection, concurrency, removeOnComplete: { count: 0 } });
}

const [mode, concurrency] = process.argv.slice(2);
await (mode === "work" ? work(Number(concurrency)) : produce());
