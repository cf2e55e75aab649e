// A Kestrel server that its own clients call, with a pause of the given milliseconds between requests.
using System;
using System.Linq;
using System.Net.Http;
using System.Text.RegularExpressions;
using System.Threading.Tasks;
using Microsoft.AspNetCore.Builder;
using Microsoft.Extensions.Hosting;
using Microsoft.Extensions.Logging;

WebApplicationBuilder builder = WebApplication.CreateSlimBuilder();
builder.Logging.ClearProviders();
WebApplication app = builder.Build();
var separator = new Regex("[-:TZ.]+", RegexOptions.Compiled);
app.Urls.Add("http://127.0.0.1:0");
app.MapGet("/{count}", (int count) => Enumerable.Range(0, count)
    .Select(_ => DateTime.UnixEpoch.AddSeconds(Random.Shared.Next()).ToString("O"))
    .SelectMany(time => separator.Split(time))
    .GroupBy(part => $"{part,4}")
    .ToDictionary(group => group.Key, group => group.Count()));
await app.StartAsync();

int pause = int.Parse(args[0]);
await Task.WhenAny(Enumerable.Range(0, pause == 0 ? 4 : 1).Select(async _ =>
{
    for (var client = new HttpClient(new SocketsHttpHandler { UseProxy = false }); ; await Task.Delay(pause))
        await client.GetStringAsync(app.Urls.First() + "/20");
}).Append(app.WaitForShutdownAsync()));
