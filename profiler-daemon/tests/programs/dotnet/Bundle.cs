// Makes the self-contained program single/NAME of NAME.dll, as `dotnet publish` would: Bundle HOST FRAMEWORK NAME
using System;
using System.IO;
using System.Linq;
using System.Runtime.InteropServices;
using Microsoft.NET.HostModel.AppHost;
using Microsoft.NET.HostModel.Bundle;

string name = args[2], settings = name + ".runtimeconfig.json";
HostWriter.CreateAppHost(args[0], "host", name + ".dll");
File.WriteAllText(settings, """{"runtimeOptions": {"configProperties": {"System.Globalization.Invariant": true}}}""");
var files = Directory.GetFiles(args[1], "*.dll").Append(name + ".dll").Append(settings)
    .Select(path => new FileSpec(path, Path.GetFileName(path)))
    .Append(new FileSpec("host", name));
new Bundler(name, "single", BundleOptions.None, OSPlatform.Linux, RuntimeInformation.ProcessArchitecture, Environment.Version)
    .GenerateBundle(files.ToList());
