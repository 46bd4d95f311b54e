//! The AWS tools' configuration, overridden by the `[s3]` section.

use aws_config::default_provider::region::DefaultRegionChain;
use aws_config::meta::region::RegionProviderChain;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use hogshead_topology::plan::S3;

pub async fn config(settings: &S3) -> SdkConfig {
    let mut loader = aws_config::defaults(BehaviorVersion::v2026_12_14());
    let mut regions = DefaultRegionChain::builder();
    if let Some(profile) = &settings.profile {
        loader = loader.profile_name(profile);
        regions = regions.profile_name(profile);
    }
    if let Some((id, secret)) = &settings.keys {
        loader = loader.credentials_provider(Credentials::new(id, &secret.0, None, None, "topology"));
    }
    // Other stores than Amazon's mostly have no regions, yet a signature must name one.
    let regions = RegionProviderChain::first_try(settings.region.clone().map(Region::new))
        .or_else(regions.build())
        .or_else("us-east-1");
    loader.region(regions).load().await
}
