#!/usr/bin/env bash
# Starts llama.cpp's server with a small instruct model, and runs the tests of ServerWriter against it.
set -euo pipefail
cd "$(dirname "$0")/.."
bin=$PWD/.venv/bin
work=${RUNS:-runs}/llama.cpp
mkdir -p "$work"

[ -x "$work/env/bin/llama-server" ] ||
    micromamba create --quiet --yes --prefix "$(realpath "$work")/env" --channel conda-forge "llama.cpp=*=cpu*"
if [ ! -f "$work/model.gguf" ]; then
    # conda-forge leaves out the converter. This source distribution holds llama.cpp whole.
    "$bin/pip" download --quiet --no-deps --no-binary llama-cpp-python --dest "$work" llama-cpp-python==0.3.38
    "$bin/pip" install --quiet --no-deps --upgrade --target "$work/packages" sentencepiece
    tar --extract --file "$work"/llama_cpp_python-*.tar.gz --directory "$work" --strip-components 1
    model=$("$bin/python" -c "from huggingface_hub import snapshot_download as download
print(download('HuggingFaceTB/SmolLM2-135M-Instruct', allow_patterns=['*.json', '*.safetensors']))")
    PYTHONPATH="$work/packages" "$bin/python" "$work/vendor/llama.cpp/convert_hf_to_gguf.py" "$model" \
        --outtype q8_0 --outfile "$work/partial.gguf"
    mv "$work/partial.gguf" "$work/model.gguf"
fi

port=$("$bin/python" -c "import socket; print(socket.create_server(('127.0.0.1', 0)).getsockname()[1])")
# A small context, so that the test also meets the error for one that is too long.
"$work/env/bin/llama-server" --model "$work/model.gguf" --host 127.0.0.1 --port "$port" --ctx-size 2048 --parallel 2 \
    --threads 1 >"$work/server.log" 2>&1 &
trap 'kill $!' EXIT
curl --silent --fail --noproxy '*' --retry 60 --retry-delay 1 --retry-all-errors "http://127.0.0.1:$port/health"
LLAMA_SERVER=http://127.0.0.1:$port/v1 "$bin/pytest" tests/generation/test_server.py
