AllCops:
  TargetRubyVersion: 3.1
  NewCops: disable
  SuggestExtensions: false
Layout/LineLength:
  Max: 125
