// Runs one model in node-llama-cpp. runtimes.py describes the request and the reply.
// The working directory must be the npm project in which node-llama-cpp is installed.

import {createRequire} from "node:module";
import {join} from "node:path";
import {json} from "node:stream/consumers";
import {pathToFileURL} from "node:url";

async function startRuntime() {
    const entry = createRequire(join(process.cwd(), "package.json")).resolve("node-llama-cpp");
    const {getLlama} = await import(pathToFileURL(entry));
    return getLlama({
        gpu: false,
        build: "never",
        skipDownload: true,
        logger: (_level, message) => console.error(message),
    });
}

// Flash attention is off because it accumulates in fp16.
async function openContext(llama, {model: modelPath, threads}) {
    const model = await llama.loadModel({modelPath, gpuLayers: 0});
    return model.createContext({contextSize: 512, threads, flashAttention: false});
}

async function lastLogits(context, tokens) {
    const last = [tokens.at(-1), {generateNext: {logits: true}}];
    const results = await context.getSequence().controlledEvaluate([...tokens.slice(0, -1), last]);
    const logits = [];
    for (const [token, logit] of results.at(-1).next.logits)
        logits[token] = logit;
    return logits;
}

async function answer(request) {
    const llama = await startRuntime();
    let context;
    try {
        context = await openContext(llama, request);
    } catch (error) {
        console.error(error.message);
        return {refused: true};
    }
    return {last_logits: await lastLogits(context, request.tokens)};
}

console.log(JSON.stringify(await answer(await json(process.stdin))));
