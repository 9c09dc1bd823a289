# Runs script.ps1 from this folder as `bash -e` would: the first failing command ends it, with that
# command's exit code. Windows PowerShell 5.1 has no setting for that, so a check follows each statement.
using namespace System.Management.Automation.Language

$ErrorActionPreference = 'Stop'
$ProgressPreference = 'SilentlyContinue'
$OutputEncoding = [Text.UTF8Encoding]::new($false)
try { [Console]::OutputEncoding = $OutputEncoding } catch { <# there is no console #> }
if (Test-Path variable:PSStyle) { $PSStyle.OutputRendering = 'PlainText' }

function Test-NeedsCheck($statement) {
    $block = $statement.Parent
    if ($statement -isnot [PipelineBaseAst]) { return $false }
    if ($block -isnot [NamedBlockAst] -and $block -isnot [StatementBlockAst]) { return $false }
    if ($block.Parent -is [SubExpressionAst] -or $block.Parent -is [ArrayExpressionAst]) { return $false }
    if (-not $statement.Find({ $args[0] -is [CommandAst] }, $false)) { return $false }
    # A script that looks at the exit code itself has taken over.
    $next = $block.Statements.IndexOf($statement) + 1
    return $next -ge $block.Statements.Count -or
        $block.Statements[$next].Extent.Text -notmatch '\$(LASTEXITCODE|\?)'
}

function Read-StrictScript($path) {
    $text = [IO.File]::ReadAllText($path)
    [IO.File]::Delete($path)
    $edits = foreach ($statement in [scriptblock]::Create($text).Ast.FindAll({ Test-NeedsCheck $args[0] }, $true)) {
        # After `a || b`, the code of `a` lingers.
        $failed = if ($statement.GetType().Name -eq 'PipelineChainAst') { '-not $?' } else { '$true' }
        $check = "; if ($failed -and `$LASTEXITCODE) { exit `$LASTEXITCODE }; `$global:LASTEXITCODE = 0"
        @{ At = $statement.Extent.EndOffset; Text = $check }
        if ($statement.Extent.Text -notmatch '\$(LASTEXITCODE|\?)') {
            @{ At = $statement.Extent.StartOffset; Text = '$global:LASTEXITCODE = 0; ' }
        }
    }
    foreach ($edit in $edits | Sort-Object { $_.At } -Descending) { $text = $text.Insert($edit.At, $edit.Text) }
    return [scriptblock]::Create($text)
}

try {
    & (Read-StrictScript (Join-Path $PSScriptRoot 'script.ps1'))
} catch {
    [Console]::Error.WriteLine("$($_.Exception.GetType().Name): $($_.Exception.Message)")
    if ($_.Exception -is [Management.Automation.CommandNotFoundException]) { exit 127 }
    exit 1
}
exit 0
