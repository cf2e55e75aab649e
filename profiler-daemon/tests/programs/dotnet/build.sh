#!/bin/sh
# Compiles a C# file into the current directory, with no project: build.sh DOTNET_ROOT SOURCE [FLAG...]
set -eu
root=$1 source=$2
shift 2
name=$(basename "$source" .cs)
framework=Microsoft.NETCore.App
if grep -q Microsoft.AspNetCore "$source"; then framework=Microsoft.AspNetCore.App; fi
for library in "$root"/packs/Microsoft.NETCore.App.Ref/*/ref/*/*.dll "$root/packs/$framework.Ref"/*/ref/*/*.dll; do
    echo "-r:$library"
done | sort -u >"$name.rsp"
DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 "$root/dotnet" "$root"/sdk/*/Roslyn/bincore/csc.dll \
    -nologo -optimize -unsafe -warnaserror "-pathmap:$(dirname "$source")=.,$PWD=." "@$name.rsp" "-out:$name.dll" "$@" "$source"
cat >"$name.runtimeconfig.json" <<EOF
{"runtimeOptions": {
    "framework": {"name": "$framework", "version": "$(ls "$root/shared/$framework")"},
    "configProperties": {"System.Globalization.Invariant": true}
}}
EOF
