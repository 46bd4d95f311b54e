<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>hogshead.test</groupId>
  <artifactId>spark-iceberg</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <!-- Iceberg has no runtime for a Spark after 4.1. -->
  <properties><iceberg>1.12.0</iceberg><spark>4.1.3</spark><hadoop>3.5.0</hadoop></properties>
  <dependencies>
    <dependency><groupId>org.apache.spark</groupId><artifactId>spark-sql_2.13</artifactId><version>${spark}</version></dependency>
    <dependency><groupId>org.apache.iceberg</groupId><artifactId>iceberg-spark-runtime-4.1_2.13</artifactId><version>${iceberg}</version></dependency>
    <dependency><groupId>org.apache.iceberg</groupId><artifactId>iceberg-aws-bundle</artifactId><version>${iceberg}</version></dependency>
    <!-- The Hadoop that Spark 4.1 names does not run on Java 25. -->
    <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-client-api</artifactId><version>${hadoop}</version></dependency>
    <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-client-runtime</artifactId><version>${hadoop}</version></dependency>
  </dependencies>
</project>
